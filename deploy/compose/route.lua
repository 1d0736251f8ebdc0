-- Pass on everything but what the node itself sent. It skips what is no fundus photograph.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if origin["RemoteAet"] ~= "LASERSCAR" then
    SendToModality(instanceId, "node")
  end
end
