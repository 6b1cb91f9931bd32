// The command loop of the JavaScript drivers. protocol.py describes the commands.
import { createInterface } from "node:readline"
import { setImmediate as nextTurn } from "node:timers/promises"

export const [role, dir, system, workload] = process.argv.slice(2)
export const PORT = 7400
const BURST = 100 // transactions between turns of the event loop

// CLOCK_MONOTONIC, so times compare across processes.
const now = () => Number(process.hrtime.bigint()) / 1e9

let wake = () => {}
/** A driver calls this whenever one of its documents may have changed. */
export const changed = () => wake()

export async function serve(driver) {
  const holds = ([doc, key, value]) =>
    key === null ? driver.hasText(doc, value) : driver.get(doc, key) === value
  const each = async (items, apply) => {
    const start = now()
    for (const [i, item] of items.entries()) {
      apply(item)
      if (i % BURST === BURST - 1) await nextTurn()
    }
    return start
  }
  const commands = {
    ...driver,
    holder: () => process.pid,
    approach() {},
    write: txns => each(txns, ([doc, entries]) => driver.put(doc, entries)),
    type: (doc, patches) => each(patches, patch => driver.splice(doc, ...patch)),
    async expect(wanted) {
      for (const item of wanted) while (!holds(item)) await new Promise(resolve => (wake = resolve))
      return now()
    },
  }
  const reply = value => process.stdout.write(JSON.stringify(value ?? null) + "\n")
  console.log = console.error
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...args] = JSON.parse(line)
    reply(await commands[name](...args))
  }
  process.exit()
}
