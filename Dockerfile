FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /kfka ./cmd/kfka && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /kfka /kfka
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# Without KFKA_DB the log is a SQLite file here.
WORKDIR /data
VOLUME /data
ENV KFKA_LISTEN=:8080
EXPOSE 8080
ENTRYPOINT ["/kfka"]
CMD ["serve"]
