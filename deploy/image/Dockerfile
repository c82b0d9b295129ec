# deploy/image/build puts the binary and an empty `data` folder beside this file.
# The base needs glibc, libgcc and, for HTTPS, CA certificates.
ARG BASE=gcr.io/distroless/cc-debian12
FROM $BASE

COPY muster /usr/local/bin/muster
COPY --chown=65532:65532 data /var/lib/muster
USER 65532:65532
WORKDIR /var/lib/muster
ENV MUSTER_DATA_DIR=/var/lib/muster HOME=/var/lib/muster

# This fails if the binary needs a newer glibc than the base has.
RUN ["/usr/local/bin/muster", "--version"]
EXPOSE 7400 7443
ENTRYPOINT ["/usr/local/bin/muster"]
