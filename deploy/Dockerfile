# From the root of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=$(deploy/version) -t logplayer .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/logplayer/logplayer/internal/base/version.stamp=$VERSION" \
    -o /image/usr/bin/logplayer ./cmd/logplayer
RUN mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /writable/ /
USER 65532:65532
VOLUME /data
EXPOSE 7600 7601
ENTRYPOINT ["/usr/bin/logplayer"]
CMD ["serve", "--data", "/data/logplayer"]
