// A worker for the consumer "mailer", for Node.js 26. docs/workers.md explains it.
import { setTimeout as sleep } from "node:timers/promises";

const { KFKA_URL = "http://127.0.0.1:8080", KFKA_TOKEN = "" } = process.env;

async function post(route, body) {
  const response = await fetch(`${KFKA_URL}/v1/consumer/${route}`, {
    method: "POST", headers: { Authorization: `Bearer ${KFKA_TOKEN}` }, body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function handle(message) {
  console.log("mailed", JSON.parse(message.payload).to);
}

for (;;) {
  try {
    const { messages } = await post("fetch?name=mailer&wait=20s");
    const ack = [], fail = [];
    await Promise.all(messages.map((message) => handle(message).then(
      () => ack.push(message.receipt),
      (error) => fail.push({ receipt: message.receipt, error: String(error) }),
    )));
    if (messages.length > 0) await post("settle?name=mailer", { ack, fail });
  } catch (error) { // what has not been settled comes again
    console.error(error.message);
    await sleep(1000);
  }
}
