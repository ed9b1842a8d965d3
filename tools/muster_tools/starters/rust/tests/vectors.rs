//! Runs the vectors that muster-cases/spec/vectors.md explains. With STRICT=1, those of each SHOULD too.
use data_encoding::BASE64;
use serde_json::{from_slice, json, Value};
use std::{fs, str};

#[test]
fn every_vector_holds() {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let bytes = |value: &Value| value.as_str().map(|text| BASE64.decode(text.as_bytes()).unwrap());
    let add_one = |count: &mut Value| *count = json!(count.as_u64().unwrap_or(0) + 1);
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/registry.tsv");
    let mut vectors = list(&from_slice(&fs::read("muster-cases/vectors.json").expect("see README.md")).unwrap());
    vectors.retain(|each| list(&each["needs"]).iter().all(|need| adapter::PORT.declares(need.as_str().unwrap())));
    vectors.retain(|each| each["level"] == "MUST" || option_env!("STRICT").is_some());
    assert!(!vectors.is_empty(), "no vector applies to this port");
    for mut vector in vectors {
        let _ = bytes(&vector["table"]).map_or_else(|| fs::remove_file(path), |table| fs::write(path, table));
        vector["args"]["path"] = json!(path);
        let mut seen = adapter::PORT.reply(vector["op"].as_str().unwrap(), &vector["args"].to_string());
        let (mut data, mut frames) = (bytes(&seen["result"]["data"]).unwrap_or_default(), vec![]);
        while !data.is_empty() {
            let end = 4 + data.iter().take(4).fold(0, |size, &byte| size << 8 | usize::from(byte));
            frames.push(json!({"size": end, "message": data.get(4..end).and_then(|b| from_slice::<Value>(b).ok())}));
            data.drain(..end.min(data.len()));
        }
        seen["frames"] = json!(frames);
        for (at, line) in fs::read(path).iter().flat_map(|table| table.split(|&byte| byte == b'\n')).enumerate() {
            seen["lines"][at.to_string()] = json!(BASE64.encode(line));
            add_one(&mut seen["copies"][BASE64.encode(line)]);
            add_one(&mut seen[if line.iter().all(|byte| b" \t\r".contains(byte)) { "blank" } else { "filled" }]);
            let text = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).unwrap_or_default();
            if let [wid, stamp, status, extra] = text.splitn(4, '\t').collect::<Vec<_>>()[..] {
                let mut row = json!({"line": at, "started_at": stamp, "status": status, "cr": line.ends_with(b"\r")});
                for word in extra.split([' ', '\t']).filter(|word| !word.is_empty()) {
                    let (key, value) = word.split_once('=').unwrap_or(("", word));
                    add_one(&mut row["words"][word]);
                    add_one(&mut row["keys"][key]);
                    let (nth, token) = (row["keys"][key].to_string(), json!({"value": value, "after": row["keys"]}));
                    row["tokens"][key][nth] = token;
                }
                seen["rows"][wid] = if seen["rows"][wid].is_null() { row } else { json!("repeated") };
            }
        }
        let at = |check: &Value| seen.pointer(check["at"].as_str().unwrap()).cloned().unwrap_or_default();
        let holds = |check: &Value| list(&check["values"]).contains(&at(check)) == (check["is"] == "one of");
        let is_accepted = list(&vector["accept"]).iter().any(|checks| list(checks).iter().all(holds));
        assert!(is_accepted, "{} fails {}. It gave {seen}", vector["id"], vector["requirements"]);
    }
}
