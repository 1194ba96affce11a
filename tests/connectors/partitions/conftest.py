from tests.connectors.objects.minio import s3

__all__ = ["s3"]
