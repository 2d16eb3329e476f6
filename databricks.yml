# A Databricks bundle. It has never been deployed to a real workspace: see docs/databricks.md.
#   databricks bundle deploy --var conf=/Volumes/main/themecast/files/themecast.yaml --var notify=ADDRESS
bundle:
  name: themecast

variables:
  conf:
    description: The settings file. conf/databricks.yaml is an example.
  notify:
    description: Who is emailed when a job fails. Yourself, unless it is set.
    default: ${workspace.current_user.userName}
  nodes:
    description: The workers of each cluster. At least `models.workers`.
    default: 2
  gpu_share:
    description: >-
      A task's share of a GPU, in both jobs, since a night may train too. A quarter keeps the GPU
      busy while other tasks read and write. With `models.workers` above 1, it must be 1.
    default: "0.25"
  runtime:
    description: An ML runtime on Spark 4. conf/databricks-requirements.txt is pinned for it.
    default: 17.3.x-gpu-ml-scala2.13
  node_type:
    description: A node with one GPU and 8 cores. The default is AWS's.
    default: g5.2xlarge
  timezone:
    description: Of the schedules. Give the `timezone` of the settings.
    default: UTC

artifacts:
  themecast:
    type: whl
    path: .
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

sync:
  paths: [notebooks, conf]

resources:
  jobs:
    nightly:
      name: themecast nightly
      schedule:
        quartz_cron_expression: 0 0 4 * * ?
        timezone_id: ${var.timezone}
      max_concurrent_runs: 1
      email_notifications:
        on_failure: ["${var.notify}"]
      job_clusters:
        - job_cluster_key: scoring
          new_cluster: &cluster
            spark_version: ${var.runtime}
            node_type_id: ${var.node_type}
            num_workers: ${var.nodes}
            data_security_mode: SINGLE_USER
            # Training stops if it loses a node. Elsewhere, use azure_attributes or gcp_attributes.
            aws_attributes:
              availability: ON_DEMAND
            spark_conf:
              spark.task.resource.gpu.amount: ${var.gpu_share}
      tasks:
        - task_key: nightly
          job_cluster_key: scoring
          python_wheel_task:
            package_name: themecast
            entry_point: themecast
            parameters: [nightly, --conf, "${var.conf}", --log-format, json]
          libraries: &wheel
            - requirements: ${workspace.file_path}/conf/databricks-requirements.txt
            - whl: ./dist/*.whl
          # For a late feed or a busy workspace. A rerun resumes, and sends nothing twice.
          max_retries: 4
          min_retry_interval_millis: 900000
          timeout_seconds: 10800
        - task_key: maintain
          depends_on:
            - task_key: nightly
          job_cluster_key: scoring
          python_wheel_task:
            package_name: themecast
            entry_point: themecast
            parameters: [maintain, --conf, "${var.conf}", --log-format, json]
          libraries: *wheel
          max_retries: 2
          min_retry_interval_millis: 300000
          timeout_seconds: 3600

    training:
      name: themecast training
      schedule:
        quartz_cron_expression: 0 0 22 ? * SAT
        timezone_id: ${var.timezone}
      # With every retry, it ends before the night needs the workspace.
      timeout_seconds: 19800
      max_concurrent_runs: 1
      email_notifications:
        on_failure: ["${var.notify}"]
      job_clusters:
        - job_cluster_key: training
          new_cluster: *cluster
      tasks:
        - task_key: ingest
          job_cluster_key: training
          python_wheel_task:
            package_name: themecast
            entry_point: themecast
            parameters: [ingest, --conf, "${var.conf}", --log-format, json]
          libraries: *wheel
          max_retries: 1
          min_retry_interval_millis: 300000
          timeout_seconds: 1800
        - task_key: train
          depends_on:
            - task_key: ingest
          job_cluster_key: training
          python_wheel_task:
            package_name: themecast
            entry_point: themecast
            parameters: [train, --conf, "${var.conf}", --log-format, json]
          libraries: *wheel
          # A retry resumes from the last checkpoint.
          max_retries: 1
          min_retry_interval_millis: 300000
          timeout_seconds: 7200

targets:
  dev:
    mode: development # pauses the schedules
    default: true
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/prod
