# TGI for the restricted Pod Security profile. The stock image keeps its Python under /root, so it starts only
# as root: https://github.com/huggingface/text-generation-inference/issues/3082
FROM ghcr.io/huggingface/text-generation-inference:3.3.7
RUN chmod a+rx /root && useradd --uid 10001 --home-dir /tmp --no-create-home tgi
USER 10001
