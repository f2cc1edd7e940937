import sys

from conversation import talk
from langchain_tests.conftest import CustomPersister, CustomSerializer
from vcr import VCR

path, model = sys.argv[1:]
recorder = VCR(serializer="yaml.gz", record_mode="all")
recorder.register_persister(CustomPersister())
recorder.register_serializer("yaml.gz", CustomSerializer())
with recorder.use_cassette(path):
    talk(model)
