//! Reads sockets, their queued packets, and the pages from which packet data is allocated.

use linger_records::State;

use super::collections::chain;
use super::{Buffer, Guest};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;

const SOCK_STREAM: u64 = 1;
const IPPROTO_TCP: u64 = 6;
const IPPROTO_UDP: u64 = 17;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const MAX_PACKET: u64 = 1 << 22;
const FOR_RECEIVING: &str = "page fragments for receiving";

/// The struct for a fragment of a packet, and its members for the page, the offset and the length.
const SKB_FRAG: [&str; 4] = [
    "skb_frag",
    "skb_frag.netmem",
    "skb_frag.offset",
    "skb_frag.len",
];
const BIO_VEC: [&str; 4] = [
    "bio_vec",
    "bio_vec.bv_page",
    "bio_vec.bv_offset",
    "bio_vec.bv_len",
];

impl Guest<'_> {
    /// The `struct sock` behind a file.
    pub fn socket_of(&self, file: VirtAddr) -> Option<VirtAddr> {
        self.pointer(self.file_data(file, "socket_file_ops")?, "socket.sk")
    }

    /// The name of a socket's protocol, such as `TCP` or `UNIX-STREAM`.
    pub fn socket_protocol(&self, socket: VirtAddr) -> Option<String> {
        let protocol = self.pointer(socket, "sock.__sk_common.skc_prot")?;
        self.string(self.member(protocol, "proto.name")?)
    }

    pub fn socket_buffers(&self, socket: VirtAddr) -> Vec<Buffer> {
        let queue = |path| {
            let head = self.member(socket, path)?;
            let next = |packet| self.get(VirtAddr(packet), "sk_buff.next");
            let packets = chain(next(head.0)?, head.0, next)?;
            Some(packets.into_iter().map(VirtAddr).collect())
        };
        let tree = |path| self.tree(self.member(socket, path)?, "sk_buff.rbnode");
        let mut queues = vec![
            ("receive queue", queue("sock.sk_receive_queue")),
            ("send queue", queue("sock.sk_write_queue")),
            ("error queue", queue("sock.sk_error_queue")),
        ];
        let get = |path| self.get(socket, path).unwrap_or(0);
        if [AF_INET, AF_INET6].contains(&get("sock.__sk_common.skc_family")) {
            match (get("sock.sk_protocol"), get("sock.sk_type") == SOCK_STREAM) {
                (IPPROTO_TCP, true) => queues.extend([
                    ("retransmit queue", tree("sock.tcp_rtx_queue")),
                    ("out-of-order queue", tree("tcp_sock.out_of_order_queue")),
                ]),
                (IPPROTO_UDP, false) => {
                    queues.push(("receive queue", queue("udp_sock.reader_queue")));
                }
                _ => {}
            }
        }
        let mut buffers = Vec::new();
        for (purpose, packets) in queues {
            for packet in packets.unwrap_or_default() {
                buffers.extend(self.packet_buffers(packet, purpose).unwrap_or_default());
            }
        }
        buffers
    }

    fn packet_buffers(&self, packet: VirtAddr, purpose: &'static str) -> Option<Vec<Buffer>> {
        let head = self.pointer(packet, "sk_buff.head")?;
        let tail = self.get(packet, "sk_buff.tail")?;
        let end = self.get(packet, "sk_buff.end")?;
        (tail <= end && end <= MAX_PACKET).then_some(())?;
        let mut buffers = vec![
            Buffer::new(head, tail, State::Live, purpose),
            Buffer::new(
                head + tail,
                end - tail,
                State::Reused,
                "past a packet's end",
            ),
        ];
        let shared = head + end;
        let fragments = self.member(shared, "skb_shared_info.frags")?;
        // Before `struct skb_frag` existed, a fragment was a `struct bio_vec`.
        let [name, page, offset, length] = match self.kernel.has_field("skb_frag.len") {
            true => SKB_FRAG,
            false => BIO_VEC,
        };
        for index in 0..self.get(shared, "skb_shared_info.nr_frags")?.min(256) {
            let fragment = self.element(fragments, name, index)?;
            let page = self.page_start(self.pointer(fragment, page)?)?;
            let start = self.direct_address(page) + self.get(fragment, offset)?;
            let length = self.get(fragment, length)?.min(MAX_PACKET);
            buffers.push(Buffer::new(start, length, State::Live, purpose));
        }
        Some(buffers)
    }

    /// The page from which a task or socket allocates outgoing data. `path` names its `page_frag`
    /// member.
    pub fn send_fragments(&self, holder: VirtAddr, path: &'static str) -> Option<Buffer> {
        let page = self.pointer(self.member(holder, path)?, "page_frag.page")?;
        let start = self.direct_address(self.page_start(page)?);
        self.fragment_page(start, 1, "page fragments for sending")
    }

    /// The pages from which drivers on this CPU allocate received packets.
    pub fn receive_fragments(&self) -> impl Iterator<Item = Buffer> {
        let napi = self.per_cpu("napi_alloc_cache");
        let caches = [
            self.per_cpu("netdev_alloc_cache"),
            napi.and_then(|napi| self.member(napi, "napi_alloc_cache.page")),
        ];
        // Some kernels have one more page for small packets, and keep no count of those.
        const SMALL: &str = "napi_alloc_cache.page_small.va";
        let small = napi
            .filter(|_| self.kernel.has_field(SMALL))
            .and_then(|it| self.pointer(it, SMALL));
        let small = small.map(|it| Buffer::new(it, PAGE_SIZE, State::Unknown, FOR_RECEIVING));
        let large = caches.into_iter().flatten().filter_map(|cache| {
            let kernel = self.kernel;
            let path = kernel.either_field("page_frag_cache.va", "page_frag_cache.encoded_page");
            // The low bits may hold the page's order and a flag.
            let start = self.pointer(cache, path)?.page();
            let own_references = self.get(cache, "page_frag_cache.pagecnt_bias")?;
            self.fragment_page(start, own_references, FOR_RECEIVING)
        });
        large.chain(small)
    }

    fn fragment_page(&self, start: VirtAddr, own: u64, purpose: &'static str) -> Option<Buffer> {
        let folio = self.folio(self.physical(start)?)?;
        // Any reference beyond the cache's own belongs to a packet, which may be anywhere in the
        // page.
        let is_idle = self.references(folio.head)? == own;
        let state = if is_idle {
            State::Freed
        } else {
            State::Unknown
        };
        Some(Buffer::new(start, folio.size, state, purpose))
    }
}
