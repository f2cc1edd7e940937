import os

from celery import Celery
from talk import talk

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
task = app.task(talk, name="talk")

if __name__ == "__main__":
    print([result.get(120) for result in [task.delay() for _ in range(4)]])
