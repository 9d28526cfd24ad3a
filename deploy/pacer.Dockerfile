# The pacer's image. As a pod's init container, it copies qpacer and libqpacer.so into the volume at /qpacer.
#
#   docker build -t qpacer .
#   docker build -t qpacer-pacer -f deploy/pacer.Dockerfile pacer
#
# The library runs under the glibc of the job's image. Built on Debian 12, it needs glibc 2.28, which RHEL 8 has.
ARG QPACER=qpacer
ARG BASE=debian:12-slim
FROM ${QPACER} AS binary

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev libibverbs-dev make
COPY . /src
RUN make -C /src library OUT=/out

FROM busybox:stable
COPY --from=binary /usr/local/bin/qpacer /opt/qpacer/
COPY --from=build /out/libqpacer.so /opt/qpacer/
USER 65532:65532
CMD ["cp", "/opt/qpacer/qpacer", "/opt/qpacer/libqpacer.so", "/qpacer/"]
