"""Two nights as a Databricks job runs them: in a session that is already there, into a catalog."""

import json
import sys
from datetime import date, timedelta
from pathlib import Path

import mlflow
import pandas as pd
import pyarrow.parquet as pq
import yaml
from pyspark.sql import SparkSession

from themecast import Themecast, simulation
from themecast.cli import main
from themecast.workspace.session import LOOPBACK, SETTINGS, delta_jars

DAY = date(2025, 5, 1)

spark = SparkSession.builder.master("local[2]").config(
    map=SETTINGS
    | LOOPBACK
    | {
        "spark.driver.extraClassPath": ":".join(delta_jars()),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.catalogImplementation": "hive",
    }
)
spark = spark.getOrCreate()
bank = simulation.Bank(customers=200, start=DAY - timedelta(88), days=90, rows_per_customer=40)
pq.write_table(simulation.transactions(bank), "cards.parquet")
campaigns = [
    {"name": "stay", "theme": "Hotels", "value": 9, "quota": 40},
    {"name": "food", "theme": "Groceries", "value": 5, "quota": 40},
]
settings = {
    "schema": "themecast",
    "workspace": "volume",
    "transactions": "cards.parquet",
    "consent": "everyone",
    "campaigns": campaigns,
    "training": {"models": ["frequency", "xgboost", "transformer"]},
    "models": {"transformer": {"epochs": 1, "width": 16}},
}
Path("themecast.yaml").write_text(yaml.safe_dump(settings))
for day in (DAY, DAY + timedelta(1)):
    main(["nightly", "--conf", "themecast.yaml", "--as-of", str(day)])

cast = Themecast("themecast.yaml")
cast.deliver(DAY, out="sent")
mlflow.set_tracking_uri(f"sqlite:///{Path('volume/mlflow/mlflow.db').absolute()}")
model = mlflow.pyfunc.load_model("models:/themecast@champion")
purchase = {"customer_id": "a", "theme": "Hotels", "timestamp": "2025-04-30", "amount": 30.0}
found = {
    "messages": cast.table("messages").groupBy("as_of").count().toPandas()["count"].tolist(),
    "delivered": sum(len(pd.read_csv(file)) for file in Path("sent").rglob("*.csv")),
    "served": len(model.predict(pd.DataFrame([purchase]), {"as_of": str(DAY)})),
}
Path(sys.argv[1]).write_text(json.dumps(found))
