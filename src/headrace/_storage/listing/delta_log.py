"""A script that prints a local Delta table's current snapshot as JSON.

It runs in a process of its own. Once a process has used `deltalake`, that package fails in all its forked children.
"""

import json
import sys

if __name__ == "__main__":
    import deltalake

    try:
        table = deltalake.DeltaTable(sys.argv[1])
        files = table.get_add_actions()
        paths = files["path"].to_pylist()
        may_delete = "deletionVectors" in (table.protocol().reader_features or ())
        vectors = files["deletion_vector"].to_pylist() if may_delete else [None] * len(paths)
        snapshot = {
            "paths": paths,
            "deletions": [vector is not None for vector in vectors],
            "schema": json.loads(table.schema().to_json()),
            "partitions": table.metadata().partition_columns,
            "configuration": table.metadata().configuration,
        }
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
    print(json.dumps(snapshot))
