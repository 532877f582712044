name: guestbook

services:
  db:
    image: example.test/guestbook/postgres:17
    restart: always
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:?set DB_PASSWORD}
    volumes:
      - db-data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --quiet, --host=db]
      interval: 2s
      timeout: 20s
      retries: 150
    networks: [private]

  cache:
    image: example.test/guestbook/redis:8
    restart: always
    env_file: cache.env
    command: [sh, -c, 'exec redis-server --dir /data --appendonly yes --requirepass "$$REDIS_PASSWORD"']
    volumes:
      - cache-data:/data
    networks: [private]

  migrate:
    image: example.test/guestbook/postgres:17
    command: [sh, -c, 'cat /schema/*.sql | psql --host=db --username=postgres --single-transaction -v ON_ERROR_STOP=1 -f -']
    environment:
      PGPASSWORD: ${DB_PASSWORD}
    volumes:
      - ./schema:/schema:ro
    depends_on:
      db: {condition: service_healthy}
    networks: [private]

  web:
    image: example.test/guestbook/web:1
    restart: always
    init: true
    env_file: cache.env
    environment:
      PGPASSWORD: ${DB_PASSWORD}
      TITLE: ${TITLE:-Guestbook}
    ports:
      - ${UDP_PORT:-5140}:5140/udp
    healthcheck:
      test: [CMD, bash, -c, ': </dev/tcp/127.0.0.1/8000']
      interval: 2s
      timeout: 20s
      retries: 60
    depends_on:
      migrate: {condition: service_completed_successfully}
      cache: {condition: service_started}
    networks: [private, public]

  proxy:
    image: example.test/guestbook/nginx:1
    restart: always
    ports:
      - ${HTTP_PORT:-8080}:80
    volumes:
      - ./nginx:/etc/nginx/conf.d:ro
    depends_on:
      web: {condition: service_healthy}
    networks: [public]

networks:
  private: {internal: true}
  public: {}

volumes:
  db-data: {}
  cache-data: {}
