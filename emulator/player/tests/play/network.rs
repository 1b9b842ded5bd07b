use linger_scenario_format::script::{Action, Step};
use linger_taint_engine::tag;
use smoltcp::wire::{IpProtocol, Ipv4Packet, TcpPacket};

use crate::guest::{Behaviour, MS, PORT, play};
use crate::{assert_fails, script, sleep, step, text};

fn http(body: Option<&str>, expect: Option<&str>) -> Step {
    step(
        Action::Http {
            path: text("/login"),
            headers: Vec::new(),
            body: body.map(text),
            port: PORT,
            tls: None,
        },
        expect,
    )
}

fn send(data: &str, udp: bool, expect: Option<&str>) -> Step {
    step(
        Action::Send {
            data: text(data),
            port: PORT,
            tls: None,
            udp,
        },
        expect,
    )
}

fn answering(response: &str) -> Behaviour {
    Behaviour {
        response: Some(response.into()),
        ..Behaviour::default()
    }
}

#[test]
fn tags_follow_the_payload_through_segments_a_full_ring_and_a_lost_frame() {
    let body = "aZYbZ".repeat(4000) + ".";
    let attempt = || {
        let response = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nWel\r\n4\r\ncome\r\n0\r\n\r\n";
        let behaviour = Behaviour {
            lost_frame: Some(8),
            ..answering(response)
        };
        play(script([http(Some(&body), Some("Welcome"))]), behaviour)
    };
    let (result, record) = attempt();
    assert_eq!(result, Ok(()));
    assert!(
        record.requests.starts_with(b"POST /login HTTP/1.1\r\n")
            && record.requests.ends_with(body.as_bytes())
    );

    let head_length = record.requests.len() - body.len();
    let (mut first_sequence, mut tainted) = (None, 0);
    for frame in &record.frames {
        assert!(frame.bytes.len() >= 60);
        let mut expected = vec![0; frame.bytes.len()];
        if frame.bytes[12..14] == [8, 0] {
            let ip = Ipv4Packet::new_checked(&frame.bytes[14..]).unwrap();
            let tcp = TcpPacket::new_checked(ip.payload()).unwrap();
            let offset = tcp.seq_number() - *first_sequence.get_or_insert(tcp.seq_number());
            let payload_at = 34 + usize::from(tcp.header_len());
            for (at, _) in tcp
                .payload()
                .iter()
                .enumerate()
                .filter(|(_, byte)| **byte == b'Z')
            {
                expected[payload_at + at] = tag::of_position(offset - 1 + at - head_length);
                tainted += 1;
            }
        }
        assert_eq!(frame.tags, expected);
    }
    assert!(tainted > 8000, "nothing was sent again");
    assert!(attempt().1 == record, "the replay differs");
}

#[test]
fn a_refused_connection_is_tried_again_until_the_timeout() {
    let from = |ms| Behaviour {
        listens_from_ns: ms * MS,
        ..answering("HTTP/1.0 200 OK\r\n\r\nhi")
    };
    assert_eq!(
        play(
            script([http(None, Some("hi")), sleep(600), http(None, None)]),
            from(2000)
        )
        .0,
        Ok(())
    );
    assert_fails(
        script([http(None, None)]),
        from(9000),
        &["timed out", "port 80", "refused"],
    );
}

#[test]
fn a_response_is_judged_by_its_expectation_or_else_its_status() {
    let missing = || answering("HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\ngone");
    assert_eq!(
        play(script([http(None, Some("404 Not"))]), missing()).0,
        Ok(())
    );
    assert_fails(
        script([http(None, None)]),
        missing(),
        &["status 404", "gone"],
    );
    assert_fails(
        script([http(None, Some("Welcome"))]),
        missing(),
        &["lacks \"Welcome\"", "gone"],
    );
    let cut = answering("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi");
    assert_fails(
        script([http(None, None)]),
        cut,
        &["before its response was complete"],
    );
}

#[test]
fn a_send_ends_when_acknowledged_and_closes_in_the_background() {
    let steps = [
        send("aZ", false, None),
        send("b", false, None),
        sleep(1_000_000),
    ];
    let (result, record) = play(script(steps), Behaviour::default());
    assert_eq!(
        (result, &record.requests[..], record.connections_closed),
        (Ok(()), &b"aZb"[..], 2)
    );
    assert!(record.ticks < 50);
    assert_eq!(
        play(script([send("a.", false, Some("ok"))]), answering("ok")).0,
        Ok(())
    );
    assert_fails(
        script([send("a.", false, Some("ok"))]),
        answering("no"),
        &["lacks \"ok\""],
    );
    assert_fails(
        script([send("a", false, Some("ok"))]),
        answering("ok"),
        &["timed out", "\"ok\""],
    );
}

#[test]
fn a_datagram_is_tagged_and_its_padding_is_not() {
    for expect in [None, Some("AZ")] {
        let (result, record) = play(script([send("aZ", true, expect)]), Behaviour::default());
        assert!(result.is_ok() && record.now_ns < MS);
        let mut tags = vec![0; 60];
        tags[43] = tag::of_position(1);
        assert_eq!(record.frames.last().unwrap().tags, tags);
    }
    assert_fails(
        script([send(&"a".repeat(1473), true, None)]),
        Behaviour::default(),
        &["1472"],
    );
}

#[test]
fn an_icmp_error_does_not_bring_the_guests_data_back() {
    let behaviour = Behaviour {
        stray_datagram: Some(b"hunter2".into()),
        ..Behaviour::default()
    };
    let frames = play(script([sleep(1)]), behaviour).1.frames;
    let error = &frames.last().unwrap().bytes;
    assert_eq!(
        Ipv4Packet::new_checked(&error[14..]).unwrap().next_header(),
        IpProtocol::Icmp
    );
    assert!(!error.windows(7).any(|bytes| bytes == b"hunter2"));
}
