# A MySQL for the demo and the tests: mysql://kfka:kfka@127.0.0.1:3306/kfka
services:
  mysql:
    image: mysql:8.4
    command: ["--skip-name-resolve"]
    environment:
      MYSQL_ROOT_PASSWORD: root
      MYSQL_DATABASE: kfka
      MYSQL_USER: kfka
      MYSQL_PASSWORD: kfka
    ports:
      - "127.0.0.1:3306:3306"
    healthcheck:
      # Over TCP, because the server that initialises the data answers on the socket.
      test: ["CMD", "mysql", "-h127.0.0.1", "-ukfka", "-pkfka", "kfka", "-e", "SELECT 1"]
      interval: 1s
      timeout: 5s
      retries: 120

  # docker compose --profile postgres up -d --wait: postgres://kfka:kfka@127.0.0.1:5432/kfka
  postgres:
    profiles: [postgres]
    image: postgres:17
    environment:
      POSTGRES_USER: kfka
      POSTGRES_PASSWORD: kfka
    ports:
      - "127.0.0.1:5432:5432"
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "kfka"]
      interval: 1s
      timeout: 5s
      retries: 120
