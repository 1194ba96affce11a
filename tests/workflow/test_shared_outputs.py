def test_items_that_append_to_one_file_at_once_take_turns(flow):
    for n in range(8):
        flow.put(f"in/{n}.csv", f"n\n{n}\n")
    flow.add_job(source="{{ param:file }}", mode="append")
    flow.write("load: {job: copy, for_each: {glob: in/*.csv, as: file, concurrency: 8}}")
    assert flow.run() == {"load": "succeeded"}
    assert sorted(flow.read("copy/out.csv").split()) == [*"01234567", "n"]
