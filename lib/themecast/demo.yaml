# The settings of themecast's demo: a simulated bank of 3,000 customers.
workspace: .
transactions: exports/*.csv
customers: customers.csv
outcomes: outcomes/*.csv   # deliveries and clicks; conversions come from the transactions
consent: everyone
currency: USD
holdout: 0.1               # a small bank needs a larger share to measure anything
uplift: {every_days: 3}    # so that the last night measures afresh
training: {retrain_days: 14}
models:                    # small, so that the demo is quick
  transformer: {epochs: 2}
  xgboost: {trees: 40}
campaigns:
  - {name: hotel-cashback, theme: Hotels, value: 12.0, quota: 60}
  - {name: lounge-pass, theme: Airlines, value: 20.0, quota: 40}
  - {name: dining-points, theme: Restaurants, value: 3.0, quota: 150}
  - {name: grocery-boost, theme: Groceries, value: 2.0, quota: 200}
  - {name: fuel-saver, theme: Fuel, value: 2.5, quota: 120}
