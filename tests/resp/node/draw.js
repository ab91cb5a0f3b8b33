// Draws IDs with each Node client, in its default settings, and prints them as JSON.
import Redis from "ioredis";
import { createClient } from "redis";

const url = process.argv[2];
const refusal = (error) => error.message;

const nodeRedis = await createClient({ url }).connect();
const ioredis = new Redis(url);

console.log(
  JSON.stringify({
    "node-redis": {
      snowflake: await nodeRedis.lPop("snowflake/default"),
      batch: await nodeRedis.lPopCount("snowflake/default", 100),
      large: await nodeRedis.lPop("large-a"),
      ids: [
        await nodeRedis.incr("demo"),
        ...(await Promise.all([nodeRedis.incr("demo"), nodeRedis.incr("demo")])),
        ...(await nodeRedis.multi().incr("demo").incr("demo").exec()),
      ],
      rounded: [
        await nodeRedis.incr("large-a").catch(refusal),
        await nodeRedis.incrBy("large-a", 5).catch(refusal),
        ...(await Promise.all([1, 2, 3].map(() => nodeRedis.incr("large-a").catch(refusal)))),
      ],
      edge: await Promise.all(Array.from({ length: 200 }, () => nodeRedis.incr("edge-a").then(String, refusal))),
      refusal: await nodeRedis.get("demo").catch(refusal),
    },
    ioredis: {
      snowflake: await ioredis.lpop("snowflake/default"),
      batch: await ioredis.lpop("snowflake/default", 100),
      large: await ioredis.lpop("large-b"),
      ids: [
        await ioredis.incr("demo"),
        ...(await ioredis.pipeline().incr("demo").incr("demo").exec()).map(([, id]) => id),
        ...(await ioredis.multi().incr("demo").incr("demo").exec()).map(([, id]) => id),
      ],
      rounded: [
        await ioredis.incr("large-b").catch(refusal),
        await ioredis.incrby("large-b", 5).catch(refusal),
        ...(await Promise.all([1, 2, 3].map(() => ioredis.incr("large-b").catch(refusal)))),
      ],
      edge: await Promise.all(Array.from({ length: 200 }, () => ioredis.incr("edge-b").then(String, refusal))),
      refusal: await ioredis.get("demo").catch(refusal),
    },
  }),
);
await nodeRedis.close();
await ioredis.quit();
