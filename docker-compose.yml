# A small cluster and Airflow, to try topicscan on. All of them share the volume /data.
#   docker compose up --build
# Airflow makes up a password for the user "admin" when it first starts, and logs it.
name: topicscan

x-node: &node
  build: .
  init: true
  volumes:
    - data:/data

services:
  master:
    <<: *node
    command: spark-class org.apache.spark.deploy.master.Master --host master
    ports:
      - 127.0.0.1:8081:8080

  worker:
    <<: *node
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker
      --cores 2 --memory 2g --work-dir /tmp/work spark://master:7077
    depends_on: [master]
    deploy:
      replicas: 2

  airflow:
    <<: *node
    command: airflow standalone
    depends_on: [master]
    environment:
      AIRFLOW_CONN_SPARK_DEFAULT: >-
        {"conn_type": "spark", "host": "spark://master", "port": 7077,
        "extra": {"deploy-mode": "client"}}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
      - airflow:/home/topicscan/airflow

volumes:
  airflow:
  data:
