// Uses bpn through node-postgres, on the server that the environment names. Prints what it saw.
const { once } = require("node:events");
const { Client, Query } = require("pg");

const small = { hidden: [8], epochs: 5, ensemble: 1 };
const endless = { hidden: [8], epochs: 1000000, patience: 0 };
const row = { spend: 12.5, plan: "it's", joined: "2024-02-03", usage: [1, 2] };

const value = async (client, text, values, name) =>
  (await client.query({ text, values, name, rowMode: "array" })).rows[0][0];

// The protocol's own cancel request, on a connection of its own. Until the server closes that
// connection it may signal again, which would cancel the next statement too.
async function cancelOnceTraining(client, query) {
  const watcher = new Client();
  await watcher.connect();
  while (!(await value(watcher, "SELECT count(*) > 0 FROM bpn_jobs WHERE phase = 'training'")))
    await new Promise((resolve) => setTimeout(resolve, 50));
  await watcher.end();
  const canceller = new Client();
  canceller.cancel(client, query);
  await once(canceller.connection, "end");
}

async function main() {
  const db = new Client();
  const train = "SELECT bpn_train($1, $2, options => $3)";
  const byObject = "SELECT bpn_probability($1, $2, $3::jsonb)";
  const byPosition = "SELECT bpn_probability($1, $2, $3::float8, $4::text, $5::date, $6::float8[])";
  const values = ["m", true, ...Object.values(row)];

  await db.connect();
  const seen = { device: (await value(db, train, ["m", "TABLE customers", small])).device };
  const model = await value(db, "SELECT model FROM bpn_models");
  seen.answers = {
    jsonb: await value(db, byObject, ["m", true, row]),
    values: await value(db, byPosition, values),
    twin: await value(db, byObject.replace("$1", "$1::bytea"), [model, true, row]),
    probabilities: (await value(db, "SELECT bpn_probabilities('m', $1::jsonb)", [row])).true,
  };
  for (let run = 0; run < 9; run++) seen.answers.prepared = await value(db, byPosition, values, "p");
  seen.missing = await value(db, byObject, ["m", true, { ...row, spend: null }]);
  seen["absent key"] = await value(db, byObject, ["m", true, { spend: 1 }]).catch((e) => e.code);
  const training = db.query(new Query(train, ["m", "TABLE customers", endless]));
  const [[error]] = await Promise.all([once(training, "error"), cancelOnceTraining(db, training)]);
  seen.cancel = error.code;
  seen["next version"] = (await value(db, train, ["m", "TABLE customers", small])).version;
  await db.end();
  console.log(JSON.stringify(seen));
}

main();
