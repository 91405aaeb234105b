# Every service and command. From the repository's root: docker build -f infra/Dockerfile -t selfrag:0.1.0 .
FROM docker.io/library/python:3.11.16-slim-bookworm AS base

FROM base AS build
# For training on a GPU, give https://pypi.org/simple, whose torch brings CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/selfrag/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source

# The dependencies get a layer of their own, which a change to the code leaves alone.
COPY pyproject.toml requirements.lock ./
RUN python -m venv /opt/selfrag \
 && python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*project["dependencies"], *project["optional-dependencies"]["train"], sep="\n")' > needed.txt \
 && pip install --constraint requirements.lock --index-url "$TORCH_INDEX" --no-deps torch \
 && pip install --constraint requirements.lock --requirement needed.txt

COPY README.md ./
COPY services services
RUN pip install --no-deps .

FROM base
# A new named volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --home-dir /tmp --no-create-home selfrag \
 && install -d -o selfrag -g selfrag /data /keys /models
COPY --from=build /opt/selfrag /opt/selfrag
ENV PATH=/opt/selfrag/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/models/hub \
    SELFRAG_MODELS__CACHE_DIR=/models/converted \
    SELFRAG_DATA_DIR=/data
USER 10001
WORKDIR /data
ENTRYPOINT ["selfrag"]
CMD ["--help"]
