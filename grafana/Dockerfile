# The demo, for compose.yaml.
FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir "/source[demo]" && useradd --create-home demo
USER demo
ENTRYPOINT ["python", "-m", "prefixwatch"]
