// An edge node on Eclipse Tahu's client. Each line of input is [method, ...arguments]; events go to the output.
const client = require("sparkplug-client").newClient({
  serverUrl: process.argv[2],
  username: "",
  password: "",
  groupId: "plant",
  edgeNode: "edge",
  clientId: "tahu",
});
for (const event of ["birth", "ncmd", "message"]) {
  client.on(event, (...details) => console.log(JSON.stringify([event, ...details])));
}
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [method, ...details] = JSON.parse(line);
  client[method](...details);
});
