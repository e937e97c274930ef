use flotilla_client::Record;

use super::*;

fn written(record: Record, decoded: Option<&str>) -> String {
    let mut line = Vec::new();
    write(ConsumedRecord { partition: 2, offset: 9, record }, Some(3), decoded, &mut line).unwrap();
    String::from_utf8(line).unwrap()
}

#[test]
fn a_record_reads_back_from_its_line() {
    let header = |value: Option<&'static [u8]>| Header { name: "h".into(), value: value.map(Bytes::from) };
    let record = Record {
        key: Some(Bytes::new()),
        value: Some(Bytes::from_static(b"\xff\x00")),
        headers: vec![header(Some("é\n".as_bytes())), header(None)],
        timestamp_ms: 5,
    };
    let line = written(record.clone(), None);
    let start = r#"{"partition":2,"offset":9,"timestamp":5,"key":"","value":{"base64":"/wA="},"#;
    let end = r#""headers":[{"name":"h","value":"é\n"},{"name":"h","value":null}],"partitions":3}"#;
    assert_eq!(line, format!("{start}{end}"));
    assert_eq!(read(line.as_bytes(), Some(3)).unwrap(), Message::from(record.clone()).partition(2));
    assert_eq!(read(line.as_bytes(), Some(4)).unwrap(), Message::from(record));
}

#[test]
fn any_decoded_value_reads_back_as_its_own_text() {
    for json in ["null", r#""a\ud83d""#, r#"{"base64":"AA=="}"#, "1.10", r#"{"b": 1E400, "a": [], "b": 2}"#] {
        let line = written(Record::default(), Some(json));
        assert_eq!(read(line.as_bytes(), None).unwrap().value.unwrap(), json, "{line}");
    }
}

#[test]
fn only_the_value_is_required() {
    assert_eq!(read(br#"{"value": null}"#, None).unwrap(), Message::default());
}

#[test]
fn a_partition_may_come_from_a_spreadsheet() {
    for partition in ["2", "2.0", r#""2""#] {
        let line = format!(r#"{{"value": "v", "partition": {partition}, "offset": null}}"#);
        assert_eq!(read(line.as_bytes(), Some(3)).unwrap().partition, Some(2), "{partition}");
    }
}

#[test]
fn kcat_may_print_headers_as_an_object() {
    let line = br#"{"topic":"t","partition":5,"offset":0,"headers":{"h":"1","h":"2"},"key":null,"payload":{"a":1}}"#;
    let expected = Message::new(r#"{"a":1}"#).header("h", "1").header("h", "2").partition(1);
    assert_eq!(read(line, Some(4)).unwrap(), expected);
}

#[test]
fn kcats_numbers_may_have_passed_through_a_data_frame() {
    for (partition, time) in [("2.0", "1700000000005.0"), (r#""2""#, r#""1700000000005""#)] {
        let line = format!(r#"{{"topic":"t","partition":{partition},"offset":0.0,"ts":{time},"payload":"v"}}"#);
        let message = read(line.as_bytes(), Some(3)).unwrap();
        assert_eq!((message.partition, message.timestamp_ms), (Some(2), Some(1_700_000_000_005)), "{line}");
    }
}

#[test]
fn nothing_is_dropped_or_guessed() {
    for (line, why) in [
        (&br#"{"key": "k"}"#[..], "missing field `value`"),
        (br#"{"value": "v", "id": 1}"#, "unknown field `id`"),
        (br#"{"value": {"topic": 1, "offset": 2, "payload": 3}, "id": 1}"#, "unknown field `id`"),
        (br#"{"value": {"base64": "!"}}"#, "not base64"),
        (br#"{"value": "\ud83d"}"#, "half of a surrogate pair"),
        (b"{\"value\": \"caf\xe9\"}", "column 15 is not UTF-8"),
        (br#"{"\u001b[2J": 1}"#, r"\u{1b}[2J"),
        (br#"{"value": "v"} {"value": "w"}"#, "column 16: trailing characters"),
        (b"[0, 0, 0, null, null]", "not a JSON object"),
        (br#"{"topic": "t", "offset": 0, "payload": null, "payload_error": "no"}"#, "unknown field `payload_error`"),
    ] {
        let error = format!("{:#}", read(line, None).unwrap_err());
        assert!(error.contains(why), "{error}");
    }
}
