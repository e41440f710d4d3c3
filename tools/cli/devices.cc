#include "cli/devices.h"

#include <iostream>
#include <vector>

#include "cli/json.h"
#include "cli/terminal.h"
#include "primcache/device.h"
#include "primcache/status_macros.h"

namespace primcache::cli {

absl::Status ListDevices(bool json) {
  std::vector<Device> devices;
  ASSIGN_OR_RETURN(devices, Device::List());
  Json list = Json::array();
  Table table("ll");
  for (const Device& device : devices) {
    list.push_back({{"kind", device.kind() == DeviceKind::kCpu ? "cpu" : "xpu"},
                    {"index", device.index()},
                    {"name", device.description()}});
    table.Add({device.name(), device.description()});
  }
  std::cout << (json ? ToText({{"devices", list}}) : table.Text());
  for (const char* kind : {"cpu", "xpu"}) {
    if (const auto device = Device::Select(kind); !device.ok())
      Say(device.status().message());
  }
  return absl::OkStatus();
}

}  // namespace primcache::cli
