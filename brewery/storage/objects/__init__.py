"""Object stores: S3 and its likes, Google Cloud Storage and Azure Blob Storage, all through obstore.

`settings` says where a bucket is and how to log in, `bucket` makes the requests, and `store` is the `Store` on top.
Brewers import these modules, so they stay free of pydantic. Only the first request loads obstore.
"""
