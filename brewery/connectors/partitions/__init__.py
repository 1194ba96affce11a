"""Datasets that are folders of `key=value` folders, as Hive lays them out."""
