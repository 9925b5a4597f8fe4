# A manylinux image whose entrypoint is xbuild. docs/releasing.md shows how to use it.
#
#   docker build -t xbuild .
#   docker run --rm -v "$PWD":/io xbuild
ARG BASE=quay.io/pypa/manylinux_2_28_x86_64

FROM rust:1 AS rust

# Compiled on the base image, so that it runs on that image's glibc.
FROM ${BASE} AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo
COPY Cargo.toml Cargo.lock README.md /source/
COPY src /source/src
RUN /usr/local/cargo/bin/cargo install --locked --path /source --root /installed

FROM ${BASE}
COPY --from=build /installed/bin/xbuild /usr/local/bin/xbuild
RUN mkdir --mode=1777 /cache
# xbuild gives up root for the owner of the mounted project, who has no home here.
ENV XBUILD_RUN_AS_OWNER_OF=. HOME=/tmp XBUILD_CACHE_DIR=/cache
WORKDIR /io
ENTRYPOINT ["xbuild"]
CMD ["wheel", "--python", "all", "--fetch", "--repair", "--out", "wheelhouse"]
