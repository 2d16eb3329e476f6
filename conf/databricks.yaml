# Example settings for the jobs of databricks.yml. They have not run on a real workspace.

schema: main.themecast                                 # the tables
workspace: /Volumes/main/themecast/files/workspace     # staged files and reports

transactions:
  table: main.cards.transactions                       # or `path`, on a volume

training:
  retrain_days: 8                                      # so that the weekly job trains, not the night
  registry:
    tracking_uri: databricks
    name: main.themecast.next_theme                    # in Unity Catalog
    experiment: /Shared/themecast
models:
  workers: 1                                           # the driver's GPU; for more, set `gpu_share`

consent:
  table: main.crm.consent
campaigns:
  - {name: hotel-cashback, theme: Hotels, value: 12.0, quota: 500}
