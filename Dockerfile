# One image for the master, the workers and Airflow. See docker-compose.yml.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

# Airflow has an environment of its own, since its Spark provider brings another pyspark.
COPY dags/requirements.txt /opt/airflow-requirements.txt
RUN python -m venv /opt/airflow \
    && /opt/airflow/bin/pip install --no-cache-dir --requirement /opt/airflow-requirements.txt \
    && ln -s /opt/airflow/bin/airflow /usr/local/bin/airflow

COPY . /opt/source
RUN pip install --no-cache-dir /opt/source && python /opt/source/scripts/build_dist.py /opt/topicscan

RUN useradd --create-home topicscan && install -d -o topicscan /data /home/topicscan/airflow
USER topicscan
WORKDIR /data
ENV PYSPARK_PYTHON=/usr/local/bin/python \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/topicscan/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false
