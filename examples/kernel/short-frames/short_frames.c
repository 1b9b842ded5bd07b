// SPDX-License-Identifier: GPL-2.0
/*
 * A card, pad0, that sends every frame from one buffer, over eth0. Ethernet needs 60 bytes, and a
 * shorter frame goes out with whatever the frame before it left in the rest (CVE-2003-0001).
 */
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/netdevice.h>

static bool mended;
module_param(mended, bool, 0644);

static struct net_device *card, *wire;
static u8 transmit_buffer[ETH_FRAME_LEN];

static noinline void send_on_wire(unsigned int length)
{
	struct sk_buff *frame = netdev_alloc_skb(wire, length);

	if (!frame)
		return;
	skb_put_data(frame, transmit_buffer, length); /* leaks */
	skb_reset_mac_header(frame);
	skb_set_network_header(frame, ETH_HLEN);
	dev_queue_xmit(frame);
}

static netdev_tx_t transmit(struct sk_buff *skb, struct net_device *device)
{
	unsigned int length = min_t(unsigned int, skb->len, sizeof(transmit_buffer));

	skb_copy_bits(skb, 0, transmit_buffer, length);
	if (mended && length < ETH_ZLEN)
		memset(transmit_buffer + length, 0, ETH_ZLEN - length);
	send_on_wire(max_t(unsigned int, length, ETH_ZLEN));
	dev_consume_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops operations = { .ndo_start_xmit = transmit };

static int __init add_card(void)
{
	int error = -ENOMEM;

	wire = dev_get_by_name(&init_net, "eth0");
	if (!wire)
		return -ENODEV;
	card = alloc_netdev(0, "pad0", NET_NAME_PREDICTABLE, ether_setup);
	if (card) {
		card->netdev_ops = &operations;
		card->flags |= IFF_NOARP;
		eth_hw_addr_random(card);
		error = register_netdev(card);
		if (!error)
			return 0;
		free_netdev(card);
	}
	dev_put(wire);
	return error;
}
module_init(add_card);

MODULE_DESCRIPTION("Pads short Ethernet frames with old memory");
MODULE_LICENSE("GPL");
