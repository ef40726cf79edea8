-- Posts one file again and again, then prints a line of JSON.
-- Arguments: the file, its content type, and the name and value of each further header.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.method = "POST"
  wrk.body = file:read("*a")
  wrk.headers["Content-Type"] = args[2]
  for at = 3, #args, 2 do
    wrk.headers[args[at]] = args[at + 1]
  end
  file:close()
  not_200 = 0
end

-- wrk's own count of bad statuses starts at 400, so a redirect would pass for an answer.
function response(status)
  if status ~= 200 then
    not_200 = not_200 + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local refused = 0
  for _, thread in ipairs(threads) do
    refused = refused + thread:get("not_200")
  end
  print(string.format(
    '{"replies": %d, "not_200": %d, "lost": %d, "duration_us": %d, "median_us": %d}',
    summary.requests,
    refused,
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration,
    latency:percentile(50)
  ))
end
