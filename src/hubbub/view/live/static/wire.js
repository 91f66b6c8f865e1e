// Reads the frames that wire.py writes, and keeps the latest of every panel and array.

const TYPES = { uint8: Uint8Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array };

export class Store {
  panels = {};
  arrays = {};

  // Returns the names of the panels that the frame changed.
  take(buffer) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    const changed = new Set(Object.keys(header.panels));
    Object.assign(this.panels, header.panels);
    for (const [name, place] of Object.entries(header.arrays)) {
      changed.add(name.split(".")[0]);
      this.arrays[name] = place && new TYPES[place[0]](buffer, 4 + length + place[1], place[2]);
    }
    return changed;
  }
}
