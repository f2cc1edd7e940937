import sys

from cassetter import use_cassette
from conversation import talk

path, model = sys.argv[1:]
with use_cassette(path, record_mode="all"):
    talk(model)
