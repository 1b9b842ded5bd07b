//! Layers and archives come plain or compressed, and `docker save` does not say which.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::bad;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const UNSUPPORTED: [(&[u8], &str); 2] = [(b"\xfd7zXZ\0", "xz"), (b"BZh91AY&SY", "bzip2")];
const BUFFER_BYTES: usize = 1 << 16;

pub fn is_compressed(start: &[u8]) -> bool {
    let others = UNSUPPORTED.map(|it| it.0);
    [GZIP, ZSTD]
        .iter()
        .chain(&others)
        .any(|it| start.starts_with(it))
}

pub fn decode(stream: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let start = stream.fill_buf()?;
    if let Some((_, name)) = UNSUPPORTED.iter().find(|it| start.starts_with(it.0)) {
        return Err(bad(format!(
            "it is compressed with {name}, and only gzip and zstd are read; decompress it first"
        )));
    }
    Ok(if start.starts_with(GZIP) {
        Box::new(MultiGzDecoder::new(stream))
    } else if start.starts_with(ZSTD) {
        Box::new(ZstdFrames {
            stream,
            frame: FrameDecoder::new(),
        })
    } else {
        Box::new(stream)
    })
}

/// ruzstd reads one frame, and Podman's `zstd:chunked` has a frame for each file.
struct ZstdFrames<R> {
    stream: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let advanced = if !self.frame.is_finished() {
                let amount = BlockDecodingStrategy::UptoBytes(BUFFER_BYTES);
                self.frame.decode_blocks(&mut self.stream, amount).map(drop)
            } else if self.stream.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.frame.reset(&mut self.stream)
            };
            match advanced {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => drop(io::copy(
                    &mut (&mut self.stream).take(length.into()),
                    &mut io::sink(),
                )?),
                other => other.map_err(|cause| bad(cause.to_string()))?,
            }
        }
        self.frame.read(buffer)
    }
}
