from prefixwatch.store import bulk, schema
from prefixwatch.store.database import Database
from prefixwatch.store.location import Location
from prefixwatch.store.request_ids import rows_with_id


def test_an_id_is_found_in_any_group(store):
    database = Database.at(Location(store))
    database.migrate()
    common = {"time": 0, "conversation": 0, "request_id": None, "name": None, "detail": b"", "pattern": 0, "written": 0}
    rows = [common | {"response_id": f"msg_{n}", "trace_id": f"trace_{n % 2000}"} for n in range(1, 5000)]
    with database.connect() as connection:
        assert rows_with_id(connection, "response_id", "msg_1") == []
        bulk.insert(connection, schema.requests, bulk.rows_in_order(schema.requests, rows), merge=False)
        for number in (1, 1023, 1024, 4999):
            assert rows_with_id(connection, "response_id", f"msg_{number}") == [number]
        assert sorted(rows_with_id(connection, "trace_id", "trace_7")) == [7, 2007, 4007]
        assert rows_with_id(connection, "request_id", "' OR '' = '") == []
