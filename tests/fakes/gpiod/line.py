from enum import Enum

Value = Enum("Value", {"INACTIVE": 0, "ACTIVE": 1})
Direction = Enum("Direction", ["AS_IS", "INPUT", "OUTPUT"])
Bias = Enum("Bias", ["AS_IS", "UNKNOWN", "DISABLED", "PULL_UP", "PULL_DOWN"])
