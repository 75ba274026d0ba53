FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The image has no default database, since a file in the container would go with the container.
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-X=main.defaultDB= -o /kfka ./cmd/kfka && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /kfka /kfka
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# For SQLite, mount a volume here and set KFKA_DB=/data/kfka.db.
WORKDIR /data
ENV KFKA_LISTEN=:8080
EXPOSE 8080
ENTRYPOINT ["/kfka"]
CMD ["serve"]
