# A trial hospital: Orthanc passes photographs to the node, and gets its reports back.
# See docs/administrator/install.md. It publishes ports on this machine only.

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: laserscar
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, laserscar]
      interval: 5s
    restart: unless-stopped

  node:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      LASERSCAR_CONFIG: /etc/laserscar.toml
      LASERSCAR_DATABASE_URL: postgresql://laserscar@database/laserscar
      PGPASSWORD: ${DATABASE_PASSWORD:?choose a password}
    volumes:
      - images:/var/lib/laserscar
      - ./laserscar.toml:/etc/laserscar.toml:ro
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      database:
        condition: service_healthy
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped

  orthanc:
    image: jodogne/orthanc:1.12.4
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?choose a password}
    volumes:
      - archive:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/orthanc.json:ro
      - ./route.lua:/etc/route.lua:ro
    ports:
      - 127.0.0.1:4242:4242
      - 127.0.0.1:8042:8042
    restart: unless-stopped

volumes:
  archive:
  database:
  images:
