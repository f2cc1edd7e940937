# From the top of the repository: docker build -f deploy/Dockerfile -t prefixwatch .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/prefixwatch \
    && /opt/prefixwatch/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[dashboard,demo,postgres,proxy]"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home prefixwatch
COPY --from=build /opt/prefixwatch /opt/prefixwatch
ENV PATH=/opt/prefixwatch/bin:$PATH
# A number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
WORKDIR /home/prefixwatch
EXPOSE 8787 8501
ENTRYPOINT ["prefixwatch"]
CMD ["proxy", "--host=0.0.0.0"]
