//! Checks that a damaged reply from the guest never makes the player panic or hang.

use linger_scenario_format::script::Action;

use crate::guest::{Behaviour, PORT, message, play};
use crate::{replying, run, script, step, text};

const RESPONSES: [&str; 2] = [
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
];

/// Damages 400 copies of `bytes`, and returns how many of them are still accepted.
fn accepted(bytes: &[u8], is_accepted: impl Fn(Vec<u8>) -> bool) -> usize {
    let mut random = fastrand::Rng::with_seed(0);
    let copies = (0..400).map(|_| {
        let (mut copy, start) = (bytes.to_vec(), random.usize(..bytes.len()));
        let end = bytes.len().min(start + random.usize(..3));
        let byte = random.choice(*b"\0\x01\x04\r\n 09f:;-\xff").unwrap();
        copy.splice(start..end, vec![byte; [0, 1, 2, 20][random.usize(..4)]]);
        copy
    });
    copies.map(is_accepted).filter(|&it| it).count()
}

#[test]
fn damaged_messages_of_the_agent() {
    let reply = [message(3, b"hello"), message(8, b"oh"), message(4, &[0; 4])].concat();
    let count = accepted(&reply, |it| {
        play(script([run(None)]), replying(&[it])).0.is_ok()
    });
    assert!((1..400).contains(&count));
}

#[test]
fn damaged_http_responses() {
    let get = Action::Http {
        path: text("/"),
        headers: Vec::new(),
        body: None,
        port: PORT,
        tls: None,
    };
    for response in RESPONSES {
        let count = accepted(response.as_bytes(), |it| {
            let behaviour = Behaviour {
                response: Some(it),
                ..Behaviour::default()
            };
            play(script([step(get.clone(), Some("hello"))]), behaviour)
                .0
                .is_ok()
        });
        assert!((1..400).contains(&count));
    }
}
