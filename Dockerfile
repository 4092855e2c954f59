# One image for the server, the sidecar and the agents. docker-compose.yml runs all three.
# The base needs `python`, 3.11 or later, with venv, and `useradd`.
ARG BASE=python:3.11-slim

FROM $BASE AS build
ENV PATH=/opt/davf/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
RUN python -m venv /opt/davf
# Alone and first: the default build of torch brings gigabytes of CUDA, and this layer is reused.
ARG TORCH_FROM="--index-url https://download.pytorch.org/whl/cpu"
COPY constraints.txt ./
RUN pip install --constraint constraints.txt $TORCH_FROM torch
COPY . ./
RUN pip install --constraint constraints.txt ".[agents]"

FROM $BASE
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home davf \
    && install --directory --owner davf --group davf --mode 700 /data /token
COPY --from=build /opt/davf /opt/davf
USER 10001
WORKDIR /home/davf
ENV PATH=/opt/davf/bin:$PATH DAVF_HOST=0.0.0.0 DAVF_DATA_DIR=/data DAVF_TOKEN_FILE=/token/token
# Compile the kernels now, so that no container's first request waits for them.
RUN python -m davf_server.kernels
EXPOSE 50051 8000
CMD ["davf-server"]
