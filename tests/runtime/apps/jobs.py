import os

from redis import Redis
from rq import Queue, Worker
from talk import talk

connection = Redis.from_url(os.environ["REDIS_URL"])
queue = Queue(connection=connection)
jobs = [queue.enqueue(talk) for _ in range(4)]
worker = Worker([queue], connection=connection)
worker.subscribe = lambda: None  # RQ waits a minute at the end for the thread that this starts.
worker.work(burst=True, logging_level="ERROR")
print([job.return_value() for job in jobs])
