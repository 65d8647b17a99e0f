# docker build -t sameone .
# docker run --rm -p 127.0.0.1:8000:8000 -v sameone:/data sameone
FROM python:3.12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/sameone && /opt/sameone/bin/pip install --no-cache-dir "/source[server]"

FROM python:3.12-slim
COPY --from=build /opt/sameone /opt/sameone
RUN useradd --create-home sameone && install -d -o sameone -m 700 /data
USER sameone
ENV PATH=/opt/sameone/bin:$PATH SAMEONE_MODELS=/data/models SAMEONE_GALLERY=/data/gallery.sqlite XDG_CACHE_HOME=/data/cache
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["sameone"]
CMD ["serve", "--host", "0.0.0.0"]
