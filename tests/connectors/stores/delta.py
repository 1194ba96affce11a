from tests.connectors.stores import Store


class Delta(Store):
    type = "delta"

    def __init__(self, folder):
        super().__init__(folder)
        self.table = str(folder / "table")
