"""A shop whose orders and receipts are stored in one transaction: there is never one without the other."""

import contextlib
import os

import psycopg
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from tasks import send_receipt

import tockd

DATABASE = os.environ["TOCKD_DB"]
TABLES = """
    CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, count integer NOT NULL);
    CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, email text, item text, receipt_run bigint);
    INSERT INTO stock VALUES ('teapot', 2) ON CONFLICT DO NOTHING
"""


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    async with await psycopg.AsyncConnection.connect(DATABASE) as db:
        await db.execute(TABLES)
    async with tockd.connect_async() as app.state.tockd:
        yield


app = FastAPI(lifespan=lifespan)


class Order(BaseModel):
    email: str
    item: str


@app.post("/orders", status_code=201)
async def place(order: Order) -> dict[str, int]:
    # The block commits at its end, and rolls back if it raises.
    async with await psycopg.AsyncConnection.connect(DATABASE) as db:
        added = await db.execute(
            "INSERT INTO orders (email, item) VALUES (%s, %s) RETURNING id", (order.email, order.item)
        )
        (order_id,) = await added.fetchone()
        run = await send_receipt.options(connection=db).submit_async(order_id, order.email, order.item)
        await db.execute("UPDATE orders SET receipt_run = %s WHERE id = %s", (run.id, order_id))
        taken = await db.execute("UPDATE stock SET count = count - 1 WHERE item = %s AND count > 0", (order.item,))
        if not taken.rowcount:
            raise HTTPException(409, "sold out")  # the order goes, and its receipt with it
    return {"id": order_id}


@app.get("/orders/{order_id}")
async def show(order_id: int) -> dict[str, str]:
    async with await psycopg.AsyncConnection.connect(DATABASE) as db:
        found = await (await db.execute("SELECT item, receipt_run FROM orders WHERE id = %s", (order_id,))).fetchone()
    if not found:
        raise HTTPException(404, "no such order")
    return {"item": found[0], "receipt": (await app.state.tockd.run(found[1]).info())["state"]}
