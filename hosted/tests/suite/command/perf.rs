//! `lapwing perf` runs and reports. How fast it is belongs to the benchmarks.

use serde_json::Value;

use super::support::Scratch;

#[test]
fn each_size_gives_one_object_for_each_test() {
    for (layer, size) in
        [("ring", 0), ("ring", 3), ("ring", 40_001), ("endpoint", 64), ("endpoint", 40_001)]
    {
        let output = Scratch::new()
            .start(&format!("perf --link shm --layer {layer} --size {size} --count 50 --json"))
            .succeeds();
        let lines: Vec<Value> =
            String::from_utf8(output).unwrap().lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(
            lines.iter().map(|line| &line["test"]).collect::<Vec<_>>(),
            ["latency", "stream"]
        );
        for line in &lines {
            assert!(
                line["link"] == "shm"
                    && line["layer"] == layer
                    && line["size"] == size
                    && line["count"] == 50
            );
            assert!(
                line["ns_per_op"].as_f64() > Some(0.0)
                    && line["cache_line_ns"].as_f64() > Some(0.0)
            );
        }
        assert!(lines[0]["p50_ns"].as_f64().unwrap() <= lines[0]["p99_ns"].as_f64().unwrap());
    }
}

#[test]
fn the_table_has_latency_rate_bandwidth_and_the_limit() {
    let table = String::from_utf8(Scratch::new().start("perf --size 4k").succeeds()).unwrap();
    for word in ["median", "99th percentile", "M/s", "GB/s", "cache-line limit", "4 KiB"] {
        assert!(table.contains(word), "{table}");
    }
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, cause) in [
        ("--size 2G", "limited to 1GiB"),
        ("--count 0", "above zero"),
        ("--test x", "latency, stream"),
    ] {
        Scratch::new().start(&format!("perf {arguments}")).fails(cause);
    }
}
