# One entry for each daemon. Prometheus rereads this file when it changes.
# A daemon on another host must set metrics_host, which is 127.0.0.1 by default.
# `page` is where people open that gateway's page: the links in notices begin with it.
- targets: ["127.0.0.1:9478"]
  labels:
    instance: local
    page: http://127.0.0.1:9478

# - targets: ["gateway-02.plant.example:9478"]
#   labels:
#     instance: gateway-02
#     page: https://gateway-02.plant.example
