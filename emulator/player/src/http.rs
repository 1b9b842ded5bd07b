//! Builds an HTTP/1.1 request, and decodes the response as it arrives.
//!
//! An ordinary HTTP client cannot be used, because each byte of the request has to keep its tag.

use httparse::Status;
use linger_scenario_format::script::Tls;

use crate::network::GUEST_ADDRESS;
use crate::output::StepOutput;
use crate::{Said, Tagged};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;

/// Gives the default of the header `Host`.
pub fn host(port: u16, tls: Option<&Tls>) -> String {
    let name = tls.and_then(|it| it.server_name.clone());
    let name = name.unwrap_or_else(|| GUEST_ADDRESS.to_string());
    match (port, tls) {
        (80, None) | (443, Some(_)) => name,
        _ => format!("{name}:{port}"),
    }
}

/// Builds a POST request if there is a `body`, and a GET request otherwise.
pub fn request(
    path: &Tagged,
    headers: &[(&str, Tagged)],
    body: Option<&Tagged>,
    host: String,
) -> Tagged {
    let mut defaults = vec![("Host", host), ("Connection", "close".into())];
    if let Some(body) = body {
        defaults.push(("Content-Type", "application/x-www-form-urlencoded".into()));
        defaults.push(("Content-Length", body.bytes.len().to_string()));
    }
    defaults.retain(|(name, _)| {
        !headers
            .iter()
            .any(|(given, _)| given.eq_ignore_ascii_case(name))
    });

    let mut request = Tagged::clean(if body.is_some() { b"POST " } else { b"GET " });
    request.push(path);
    request.push_clean(b" HTTP/1.1\r\n");
    for (name, value) in defaults {
        request.push_clean(format!("{name}: {value}\r\n").as_bytes());
    }
    for (name, value) in headers {
        request.push_clean(format!("{name}: ").as_bytes());
        request.push(value);
        request.push_clean(b"\r\n");
    }
    request.push_clean(b"\r\n");
    if let Some(body) = body {
        request.push(body);
    }
    request
}

/// The part of the response that the decoder expects next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ResponsePart {
    #[default]
    Head,
    BodyUntilClose,
    Body {
        left: u64,
    },
    ChunkSize,
    Chunk {
        left: u64,
    },
    ChunkEnd,
    Trailer,
    End,
}

#[derive(Default)]
pub struct Response {
    next: ResponsePart,
    /// The bytes received so far of the headers, or of a line of chunked framing.
    held: Vec<u8>,
    status: u16,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.status
    }

    pub fn is_complete(&self, closed: bool) -> bool {
        self.next == ResponsePart::End || (closed && self.next == ResponsePart::BodyUntilClose)
    }

    /// Decodes more of the response, and passes its headers and decoded body to `output`.
    pub fn feed(&mut self, said: &Said, output: &mut StepOutput) -> Result<(), String> {
        let (mut bytes, mut masked) = (&said.bytes[..], &said.masked[..]);
        while !bytes.is_empty() {
            let mut pass_on = |count| output.feed_masked(&bytes[..count], &masked[..count]);
            let used = match self.next {
                ResponsePart::End => return Ok(()),
                ResponsePart::BodyUntilClose => {
                    pass_on(bytes.len());
                    bytes.len()
                }
                ResponsePart::Body { left } | ResponsePart::Chunk { left } => {
                    let used = left.min(bytes.len() as u64);
                    pass_on(used as usize);
                    self.next = match (self.next, left - used) {
                        (ResponsePart::Body { .. }, 0) => ResponsePart::End,
                        (ResponsePart::Body { .. }, left) => ResponsePart::Body { left },
                        (_, 0) => ResponsePart::ChunkEnd,
                        (_, left) => ResponsePart::Chunk { left },
                    };
                    used as usize
                }
                _ => self.feed_line(bytes, pass_on)?,
            };
            (bytes, masked) = (&bytes[used..], &masked[used..]);
        }
        Ok(())
    }

    fn feed_line(&mut self, bytes: &[u8], pass_on: impl FnOnce(usize)) -> Result<usize, String> {
        let used = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1);
        if self.next == ResponsePart::Head {
            pass_on(used);
        }
        if self.held.len() + used > MAX_HEAD_BYTES {
            return Err("the response has over 64 KiB of headers or chunk framing".into());
        }
        self.held.extend_from_slice(&bytes[..used]);
        if self.held.ends_with(b"\n")
            && let Some(next) = self.parse_held()?
        {
            self.next = next;
            self.held.clear();
        }
        Ok(used)
    }

    fn parse_held(&mut self) -> Result<Option<ResponsePart>, String> {
        let blank = self.held.trim_ascii().is_empty();
        Ok(Some(match self.next {
            ResponsePart::Head => return self.parse_head(),
            ResponsePart::ChunkSize => match httparse::parse_chunk_size(&self.held) {
                Ok(Status::Complete((_, 0))) => ResponsePart::Trailer,
                Ok(Status::Complete((_, left))) => ResponsePart::Chunk { left },
                _ => return Err("the response has a malformed chunk size".into()),
            },
            ResponsePart::ChunkEnd if blank => ResponsePart::ChunkSize,
            ResponsePart::ChunkEnd => {
                return Err("a chunk of the response is longer than its declared size".into());
            }
            _ if blank => ResponsePart::End,
            _ => ResponsePart::Trailer,
        }))
    }

    fn parse_head(&mut self) -> Result<Option<ResponsePart>, String> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let parsed = head.parse(&self.held);
        if parsed
            .map_err(|error| format!("the response is not HTTP ({error})"))?
            .is_partial()
        {
            return Ok(None);
        }
        self.status = head.code.unwrap_or_default();
        let header = |name: &str| {
            let found = head
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value).trim().to_lowercase())
        };
        let chunked =
            header("Transfer-Encoding").is_some_and(|codings| codings.ends_with("chunked"));
        Ok(Some(match (self.status, header("Content-Length")) {
            (101 | 204 | 304, _) => ResponsePart::End,
            (100..200, _) => ResponsePart::Head,
            _ if chunked => ResponsePart::ChunkSize,
            (_, None) => ResponsePart::BodyUntilClose,
            (_, Some(length)) => match length.parse() {
                Ok(0) => ResponsePart::End,
                Ok(left) => ResponsePart::Body { left },
                Err(_) => return Err("the response has a malformed Content-Length".into()),
            },
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(bytes: &[u8]) -> Said {
        Said {
            bytes: bytes.into(),
            masked: bytes.into(),
        }
    }

    #[test]
    fn every_framing_is_decoded_however_it_is_cut() {
        for wire in [
            "HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\nWelcome",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nWelcome",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n3;x\r\nWel\r\n4\r\ncome\r\n0\r\nA: b\r\n\r\n",
        ] {
            for size in 1..wire.len() {
                let (mut response, mut output) =
                    (Response::default(), StepOutput::new(Some(b"\nWelcome")));
                for chunk in wire.as_bytes().chunks(size) {
                    assert!(!response.is_complete(true));
                    response.feed(&clean(chunk), &mut output).unwrap();
                }
                assert!(response.is_complete(false));
                assert_eq!((response.status(), output.check()), (200, Ok(())));
            }
        }
    }

    #[test]
    fn a_bad_response_is_an_error() {
        for wire in [
            "SSH-2.0\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
            &"x".repeat(MAX_HEAD_BYTES + 1),
        ] {
            let result =
                Response::default().feed(&clean(wire.as_bytes()), &mut StepOutput::new(None));
            assert!(result.is_err(), "{wire:.60}");
        }
    }

    #[test]
    fn a_given_header_replaces_the_default() {
        let headers = [("content-type", Tagged::clean(b"text/plain"))];
        let request = request(
            &Tagged::clean(b"/"),
            &headers,
            Some(&Tagged::clean(b"hi")),
            host(81, None),
        );
        assert_eq!(
            String::from_utf8(request.bytes).unwrap(),
            "POST / HTTP/1.1\r\nHost: 10.0.2.15:81\r\nConnection: close\r\nContent-Length: 2\r\n\
             content-type: text/plain\r\n\r\nhi"
        );
    }
}
