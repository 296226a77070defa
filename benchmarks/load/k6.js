// Runs one of the ghz configs beside this file, and also looks inside each reply, which ghz does not.
//
//   k6 run --no-usage-report -e CONFIG=search benchmarks/load/k6.js
//
// HOST, CONCURRENCY and DURATION overrule the config. CACERT turns TLS on. RATE sends that many calls a second,
// however slow the replies are. PAYLOADS is the folder that the seed command wrote, if it was moved.
import { SharedArray } from "k6/data";
import execution from "k6/execution";
import { Counter, Rate } from "k6/metrics";
import grpc from "k6/net/grpc";

const config = JSON.parse(open(`./${__ENV.CONFIG || "search"}.json`));
const payload = (path) => JSON.parse(open(`${__ENV.PAYLOADS || "./payloads"}/${path.split("/").pop()}`));
const requests = new SharedArray("requests", () => payload(config["data-file"]));
const metadata = payload(config["metadata-file"]);
const security = __ENV.CACERT ? { tls: { cacerts: [open(__ENV.CACERT)] } } : { plaintext: config.insecure };
const method = config.call.replace(/\.(\w+)$/, "/$1");
const workers = Number(__ENV.CONCURRENCY || config.concurrency);

const pace = __ENV.RATE
  ? { executor: "constant-arrival-rate", rate: Number(__ENV.RATE), preAllocatedVUs: workers }
  : { executor: "constant-vus", vus: workers };

export const options = {
  scenarios: { [config.name]: { ...pace, duration: __ENV.DURATION || config.duration } },
  summaryTrendStats: ["med", "p(95)", "p(99)", "max"],
  thresholds: { failed: ["rate==0"], answered: ["count>0"], dropped_iterations: ["count==0"] },
};

const answered = new Counter("answered"); // searches with hits, or inputs with vectors
const failed = new Rate("failed"); // calls
const client = new grpc.Client();
let connected = false;
let complained = false;

// What went wrong, if anything. An Embed call is OK even when its inputs fail.
function problem(reply) {
  if (reply.status !== grpc.StatusOK) return reply.error.message;
  if (reply.message.hits) return reply.message.hits.length ? "" : "a search had no hits";
  return reply.message.results.find((result) => result.error)?.error.message || "";
}

export default function () {
  if (!connected) {
    try {
      client.connect(__ENV.HOST || config.host, { reflect: true, timeout: "5s", ...security });
    } catch (error) {
      execution.test.abort(`cannot connect: ${error}`);
    }
    connected = true;
  }
  const request = requests[execution.scenario.iterationInTest % requests.length];
  const why = problem(client.invoke(method, request, { metadata, timeout: config.timeout }));
  failed.add(Boolean(why));
  answered.add(why ? 0 : request.inputs?.length || 1);
  if (why && !complained) {
    console.warn(why);
    complained = true;
  }
}
