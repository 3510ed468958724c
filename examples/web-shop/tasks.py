"""What the shop does in the background."""

from pathlib import Path

import tockd

OUTBOX = Path("outbox")


@tockd.task(name="shop.send-receipt", queue="mail", retry=3)
def send_receipt(order_id: int, email: str, item: str) -> str:
    """A task may run again after a crash, so it writes a file that a repeat only replaces."""
    OUTBOX.mkdir(exist_ok=True)
    receipt = OUTBOX / f"order-{order_id}.txt"
    receipt.write_text(f"To: {email}\n\nThank you for order {order_id}: one {item}.\n")
    return receipt.name


@tockd.task(name="shop.count-receipts", schedule="0 6 * * *")
def count_receipts() -> int:
    return len(list(OUTBOX.glob("order-*.txt")))
