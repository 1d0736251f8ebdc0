# Also needed: kubectl create secret generic laserscar --from-file=LASERSCAR_DATABASE_URL=url.txt
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: laserscar
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Ti }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: laserscar
data:
  laserscar.toml: |
    mode = "silent"

    [listener]
    host = "0.0.0.0"
    allowed_callers = ["FUNDUS1", "PACS"]
    allowed_addresses = ["192.0.2.0/24"]

    [worker]
    threads = 4

    [rescoring]
    timezone = "Europe/London"

    [web]
    host = "0.0.0.0"
    proxies = ["10.244.0.0/16"]  # where the Ingress controller runs

    [log]
    format = "json"

    [[destinations]]
    name = "pacs"
    ae_title = "PACS"
    host = "pacs.example.org"
